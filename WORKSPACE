# For Bazel before version 7.
workspace(name = "coll")
