from replayforge._cli import main

main()
