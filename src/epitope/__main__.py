from epitope.cli import main

main()
