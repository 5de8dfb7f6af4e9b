coll_add_program(coll-bench
  coll-bench/main.cpp coll-bench/cases.cpp coll-bench/doctor.cpp coll-bench/flags.cpp
  coll-bench/report.cpp coll-bench/tune.cpp)
