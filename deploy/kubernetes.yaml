# Needs the ConfigMap and the Secret that docs/installing.md creates.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: maintd-state
spec:
  # Use block storage: SQLite's locks are not safe on NFS or SMB.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: maintd
  labels: {app.kubernetes.io/name: maintd}
spec:
  # A state directory has one owner, so the old pod must end before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: maintd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: maintd}
    spec:
      # maintd stays until the servers have rolled back what it cancelled.
      terminationGracePeriodSeconds: 3600
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: maintd
          image: registry.example.com/maintd:VERSION # the image that you built and pushed
          args: [daemon, -c, /etc/maintd/maintd.yaml, --state, /var/lib/maintd]
          envFrom:
            - secretRef: {name: maintd}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/maintd, readOnly: true}
            - {name: state, mountPath: /var/lib/maintd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: maintd}
        - name: state
          persistentVolumeClaim: {claimName: maintd-state}
        - name: tmp
          emptyDir: {}
