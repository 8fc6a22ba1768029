from cztrend.cli import main

main()
