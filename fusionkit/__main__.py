from fusionkit.cli.main import main

raise SystemExit(main())
