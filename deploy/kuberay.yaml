# Needs the KubeRay operator 1.6 or later, and the image of deploy/Dockerfile in a registry of yours.
#   kubectl apply -f deploy/kuberay.yaml
#   export RAY_AUTH_TOKEN=$(kubectl get secret segsweep -o jsonpath='{.data.auth_token}' | base64 -d)
#   kubectl port-forward service/segsweep-head-svc 8265
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: segsweep-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: segsweep
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 120}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0"}  # the controller has the head to itself
    template:
      spec:
        securityContext: {runAsNonRoot: true, fsGroup: 1000}
        containers:
          - name: head
            image: segsweep:latest
            imagePullPolicy: IfNotPresent
            resources:
              requests: {cpu: "2", memory: 6Gi}
              limits: {cpu: "2", memory: 6Gi}
            volumeMounts:
              - {name: data, mountPath: /data}  # uploads and results outlive the pod
        volumes:
          - name: data
            persistentVolumeClaim: {claimName: segsweep-data}
  workerGroupSpecs:
    - groupName: workers
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          securityContext: {runAsNonRoot: true}
          containers:
            - name: worker
              image: segsweep:latest
              imagePullPolicy: IfNotPresent
              resources:
                requests: {cpu: "8", memory: 8Gi}
                limits: {cpu: "8", memory: 8Gi}
