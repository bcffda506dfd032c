# Repository rules, macros and the build hook.
