from pargan_tf.cli import main

main()
