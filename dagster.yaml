# For `dagster dev` in this folder. A project has its own instance, in its store/dagster/.
telemetry:
  enabled: false
nux:
  enabled: false
