from replayforge.cli import main

main()
