from ctsel.cli import main

main()
