# A StatefulSet, because a data directory holds its host's name and its agents' worktrees.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trellis-worker
spec:
  replicas: 2
  serviceName: trellis-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels { app.kubernetes.io/name: trellis, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: *labels
    spec:
      # Agents have shells, so a pod gets no credentials for the cluster.
      automountServiceAccountToken: false
      # The Service's variables would begin with TRELLIS_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        # Agents' sandboxes need more. See docs/deployment.md.
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: trellis
          image: trellis
          args: [worker]
          envFrom:
            - configMapRef: { name: trellis }
            - secretRef: { name: trellis }
          ports:
            - { name: http, containerPort: 7420 }
          startupProbe:
            httpGet: { path: /api/health, port: http }
            periodSeconds: 3
            failureThreshold: 100
          livenessProbe:
            httpGet: { path: /api/health, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /api/health/ready, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
# For Prometheus to find the workers by.
apiVersion: v1
kind: Service
metadata:
  name: trellis-worker
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: trellis, app.kubernetes.io/component: worker }
  ports:
    - { name: http, port: 7420, targetPort: http }
