# The benchmark is Python, but for the program that measures the processor's peak.

find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

add_executable(tiercel_peak peak.cc)
# Highway includes the file again for each instruction set, and finds it by this path.
target_include_directories(tiercel_peak PRIVATE .)
target_link_libraries(tiercel_peak PRIVATE PkgConfig::highway fmt::fmt)
