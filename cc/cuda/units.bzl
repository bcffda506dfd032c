"""The CUDA translation units, for nvcc and for the emulator."""

# Name: (source, defines).
UNITS = {name: (name + ".cu", []) for name in ["cuda", "device_marks", "selection"]} | {
    "scan_" + element.lower(): ("scan.cu", ["KS_ELEMENT=" + element])
    for element in ["Float16", "BFloat16", "float", "double", "int32_t", "int64_t"]
}
