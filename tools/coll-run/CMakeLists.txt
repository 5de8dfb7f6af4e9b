coll_add_program(coll-run main.cpp)
target_compile_definitions(coll-run PRIVATE COLL_VERSION="${PROJECT_VERSION}")
