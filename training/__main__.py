from training.rebuild import main

if __name__ == "__main__":
    main()
