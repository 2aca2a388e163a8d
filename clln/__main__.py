from clln.cli import main

main()
