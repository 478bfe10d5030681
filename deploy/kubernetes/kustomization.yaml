# A serve and two workers, on a Temporal and a bucket that you have. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: trellis
resources: [serve.yaml, worker.yaml]

# Your image, with your workflows and agents.
images:
  - { name: trellis, newName: registry.example.com/team/trellis, newTag: "1" }

configMapGenerator:
  - name: trellis
    literals:
      - TRELLIS_TEMPORAL=temporal-frontend.temporal:7233
      - TRELLIS_NAMESPACE=trellis
      - TRELLIS_BLOBS=s3://example-bucket/trellis
      - TRELLIS_S3_REGION=us-east-1
      - TRELLIS_ALLOWED_HOSTS=trellis.example.com,trellis,trellis.trellis,trellis.trellis.svc
