# `dagster dev -w workspace.yaml` shows the project that EM_PIPELINE_PROJECT names, or else the demo.
load_from:
  - python_module:
      module_name: em_pipeline.code_location
      location_name: em_pipeline
