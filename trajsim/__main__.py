from trajsim.cli.main import main

main()
