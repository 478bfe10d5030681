# From the top of the checkout:
#
#   docker build -f deploy/Dockerfile -t trellis .                       serves Go source and flow programs
#   docker build -f deploy/Dockerfile -t trellis:slim --target slim .    serves flow programs only
#
# Neither has a Temporal server or an agent. Name the one in TRELLIS_TEMPORAL, and add the other in an image of your own.

FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOARCH="$TARGETARCH" go build -trimpath \
    -ldflags="-s -w -X github.com/trellis-flow/trellis.version=$VERSION" -o /out/trellis ./cmd/trellis

FROM debian:bookworm-slim AS slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home trellis \
    && install -d -o trellis -g trellis /app /data /workspaces
COPY --from=build /out/trellis /usr/local/bin/trellis
ENV TRELLIS_DATA=/data TRELLIS_LISTEN=0.0.0.0:7420
USER 10001:10001
WORKDIR /app
EXPOSE 7420
HEALTHCHECK --interval=10s --start-period=2m CMD ["curl", "-fsS", "http://127.0.0.1:7420/api/health/ready"]
# tini reaps the processes that agents orphan.
ENTRYPOINT ["tini", "--", "trellis"]
CMD ["serve"]

FROM golang:1.26-bookworm AS go

FROM slim AS full
COPY --from=go /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
# The example in /app gives a new deployment something to run, and building it fills Go's caches.
RUN trellis init && trellis check flows/hello.go
