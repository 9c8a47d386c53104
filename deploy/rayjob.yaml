# One Millsight job on a cluster of its own, for KubeRay 1.5.1 or later. docs/operations.md says how to run it.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: millsight-score
spec:
  # Status 3 is a finished run that rejected some files, which Ray would take for a failure.
  # Without the quotes, the test would run in KubeRay's submitter and not in the job.
  entrypoint: sh -c 'python /opt/millsight/jobs/score.py --config s3://REPLACE_ME/millsight.yaml || test $? = 3'
  backoffLimit: 2  # each try resumes the one before
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  runtimeEnvYAML: |
    env_vars:
      # KubeRay does not tell a job how far its cluster can grow. Keep this in step with workerGroupSpecs.
      MILLSIGHT_NODE_TYPES: |
        cpu: {max_workers: 20, resources: {CPU: 8}}
        gpu: {max_workers: 2, resources: {CPU: 16, GPU: 4}}
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          <<: &pod
            serviceAccountName: millsight  # bind it to a role that may use the bucket
            restartPolicy: Never
            securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - <<: &container
                image: REPLACE_ME/millsight:0.1.0
                securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
                envFrom:  # or, with no role, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL
                  - secretRef: {name: millsight-s3, optional: true}
              name: head
              resources: {limits: {cpu: 4, memory: 16Gi}}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 20
        rayStartParams: {}
        template:
          spec:
            <<: *pod
            containers:
              - <<: *container
                name: worker
                resources: {limits: {cpu: 8, memory: 32Gi}}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            <<: *pod
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - <<: *container
                name: worker
                resources: {limits: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 4}}
