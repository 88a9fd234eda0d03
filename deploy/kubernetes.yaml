apiVersion: apps/v1
kind: Deployment
metadata:
  name: agelens
spec:
  selector:
    matchLabels: {app: agelens}
  template:
    metadata:
      labels: {app: agelens}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agelens
          image: agelens:0.2.0  # push the image to your registry and name it here
          ports:
            - {name: http, containerPort: 8000}
          env:
            # Without this Secret the pod does not start:
            # kubectl create secret generic agelens --from-literal=api-keys=KEY
            - name: AGELENS_API_KEYS
              valueFrom:
                secretKeyRef: {name: agelens, key: api-keys}
          resources:
            # The CPU limit sets the number of workers. The memory is for two, with the default bundle.
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # lets the Service stop routing here before SIGTERM
---
apiVersion: v1
kind: Service
metadata:
  name: agelens
spec:
  selector: {app: agelens}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: agelens
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: agelens}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
