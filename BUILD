alias(
    name = "keras_scan",
    actual = "//tf_ops:_native.so",
)
