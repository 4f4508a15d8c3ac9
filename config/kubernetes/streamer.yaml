apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamer
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamer}
    spec:
      # A clean stop writes a checkpoint, which may take up to transaction_timeout (120 s).
      terminationGracePeriodSeconds: 150
      containers:
        - name: streamer
          image: streamer
          args: [run, --config=/etc/streamer/streamer.toml]
          ports:
            - {name: metrics, containerPort: 9464}
          env:
            - {name: STREAMER_MAX_MEMORY, value: "2000"}  # Keep this below the limit.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
---
# For Prometheus, which must also find the pods that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: streamer
  labels: {app.kubernetes.io/name: streamer}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamer}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
