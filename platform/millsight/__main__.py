from millsight.cli import main

main()
