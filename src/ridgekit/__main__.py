from ridgekit.cli import main

main()
