#!/bin/sh
# Writes new secrets for compose.yaml to .env beside it, and keeps a file that is there.
set -eu
file=$(dirname "$0")/.env
if [ ! -e "$file" ]; then
	umask 077
	for name in TRELLIS_TOKEN POSTGRES_PASSWORD S3_SECRET; do
		echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
	done >"$file"
fi
echo "The secrets are in $file."
