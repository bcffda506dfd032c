"""Builds a target, and all that it depends on, with sanitizers."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _with_sanitizers(settings, attr):
    flags = ["-fsanitize=" + attr.sanitizers, "-fno-sanitize-recover=all"]
    return {
        "//command_line_option:copt": settings["//command_line_option:copt"] + flags + [
            "-Og",
            "-g1",
            "-DKS_LET_COMPILER_INLINE",
            # The same checks as calls, which compile a fifth faster than inline code.
            "--param=asan-instrumentation-with-call-threshold=0",
            # These passes run after the checks are in place, and take long over so much code.
            "-fno-cprop-registers",
            "-fno-dce",
            "-fno-dse",
            "-fno-forward-propagate",
        ],
        "//command_line_option:linkopt": settings["//command_line_option:linkopt"] + flags,
    }

_OPTIONS = ["//command_line_option:copt", "//command_line_option:linkopt"]
_transition = transition(implementation = _with_sanitizers, inputs = _OPTIONS, outputs = _OPTIONS)

without_sanitizers = transition(
    implementation = lambda settings, attr: {option: [] for option in _OPTIONS},
    inputs = [],
    outputs = _OPTIONS,
)

unsanitized_library = rule(
    implementation = lambda ctx: [ctx.attr.target[0][CcInfo]],
    doc = "A library that only serves the code under test, so one plain build does for all.",
    attrs = {"target": attr.label(cfg = without_sanitizers, mandatory = True)},
)

def _sanitized(ctx):
    built = ctx.attr.target[0][DefaultInfo]
    link = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = link, target_file = built.files.to_list()[0], is_executable = True)
    return DefaultInfo(executable = link, runfiles = built.default_runfiles)

_ATTRIBUTES = {
    "sanitizers": attr.string(mandatory = True, doc = "The value of -fsanitize."),
    "target": attr.label(cfg = _transition, mandatory = True),
}

sanitized_library = rule(implementation = _sanitized, attrs = _ATTRIBUTES, executable = True)
sanitized_test = rule(implementation = _sanitized, attrs = _ATTRIBUTES, test = True)
