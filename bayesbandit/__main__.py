from bayesbandit.cli import main

main()
