coll_add_program(coll-run main.cpp)
