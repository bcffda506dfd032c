load("//cc/kernels:family.bzl", "kernel_family")

kernel_family(name = "ctc")
