from motekin.cli import main

main()
