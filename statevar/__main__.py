from statevar.cli import main

main()
