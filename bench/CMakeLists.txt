# The benchmark is Python, but for the programs that measure the processor's peak and a run's
# overhead.

find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

add_executable(tiercel_peak peak.cc)
# Highway includes the file again for each instruction set, and finds it by this path.
target_include_directories(tiercel_peak PRIVATE .)
target_link_libraries(tiercel_peak PRIVATE PkgConfig::highway fmt::fmt)

add_executable(tiercel_overhead overhead.cc)
target_link_libraries(tiercel_overhead PRIVATE tiercel::tiercel fmt::fmt ${CMAKE_DL_LIBS})
