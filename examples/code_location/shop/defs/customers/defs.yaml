type: em_pipeline.ProjectComponent
attributes:
  project: ../../../customers
  key_prefix: customers
