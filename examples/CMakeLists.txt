coll_add_program(hello hello.cpp)
coll_add_program(custom_policy custom_policy.cpp)
