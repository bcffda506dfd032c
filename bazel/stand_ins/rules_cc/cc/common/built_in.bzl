"""A file cannot export a built-in name as itself."""

BuiltInCcInfo = CcInfo  # buildifier: disable=native-cc-info
