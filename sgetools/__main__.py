from sgetools.cli.main import main

main()
