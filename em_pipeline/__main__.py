from em_pipeline.cli.main import main

main()
