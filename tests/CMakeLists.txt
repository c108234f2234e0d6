find_package(GTest REQUIRED)

# Tests spend their time in the library, so they are built for a quick compile.
add_compile_options(-O0)

add_library(test_models OBJECT support/model_text.cc support/tensors.cc)
target_include_directories(test_models PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_models PUBLIC tiercel_engine GTest::gtest)

add_executable(soak soak/soak.cc)
target_link_libraries(soak PRIVATE test_models tiercel_engine)
add_test(NAME Soak.Briefly COMMAND soak 3)

file(GLOB engine_tests CONFIGURE_DEPENDS engine/*.cc)
add_executable(engine_tests
  ${engine_tests} support/allocation_count.cc support/compiled.cc support/mock_device.cc)
target_link_libraries(engine_tests PRIVATE test_models tiercel_engine GTest::gmock_main)
target_precompile_headers(engine_tests PRIVATE <gmock/gmock.h> <support/tensors.h>)

file(GLOB picture_tests CONFIGURE_DEPENDS image/*.cc)
add_executable(picture_tests ${picture_tests} support/allocation_count.cc)
target_include_directories(picture_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(picture_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(picture_tests
  PRIVATE TIERCEL_SHARED_FOLDER="${PROJECT_SOURCE_DIR}/../shared")
target_link_libraries(picture_tests
  PRIVATE tiercel::picture GTest::gmock_main hwy::hwy JPEG::JPEG PNG::PNG)

add_subdirectory(dlr)
add_subdirectory(onnxruntime)
if(has_cuda)
  add_subdirectory(mock_cuda)
  add_subdirectory(cudnn)
  add_dependencies(engine_tests tiercel_cuda_mock)
  set_property(SOURCE engine/gpu_runs_test.cc
    PROPERTY COMPILE_DEFINITIONS TIERCEL_MOCK_GPU="$<TARGET_FILE:tiercel_cuda_mock>")
else()
  # The tests would take those of an earlier configuration for this one's.
  file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtiercel_cuda.so
              ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtiercel_cuda_mock.so)
endif()

include(GoogleTest)
gtest_discover_tests(engine_tests DISCOVERY_TIMEOUT 60)
gtest_discover_tests(picture_tests DISCOVERY_TIMEOUT 60)

if(BUILD_SHARED_LIBS AND NOT CMAKE_CROSSCOMPILING AND CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME Install.ServesCMakeAndPkgConfig
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check.sh ${PROJECT_BINARY_DIR})
endif()

# Builds examples/<program>.cc, runs it in examples/<folder> with the remaining arguments, and
# matches what it prints.
function(add_example name program library folder expected)
  add_executable(example_${program} ${PROJECT_SOURCE_DIR}/examples/${program}.cc)
  target_link_libraries(example_${program} PRIVATE tiercel::${library})
  add_test(NAME Example.${name} COMMAND example_${program} ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples/${folder})
  set_tests_properties(Example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
endfunction()

add_example(Classify classify picture demo "^class 9," model.onnx sample.png)
add_example(Frames frames picture demo "^class 9\nclass 9\n.* is .150, 75. in"
  model.onnx sample.png)
add_example(CustomOperator custom_operator tiercel . "^14\n77\n" custom_operator.onnx)
add_example(Diff diff tiercel . "^agree\nfirst infinity: Add, at .2, 1.\n" doubling.onnx)
add_example(Binding binding tiercel . "^bound: 48\nempty: .3, 2.\nunbound: 96\n" doubling.onnx)
add_example(Profile profile tiercel . "\nAdd .*\nlater runs +9 .*\nprepare +10 " doubling.onnx)
if(TIERCEL_BUILD_CUDA)
  add_example(Gpu gpu tiercel . "^cuda:0: 48\n" doubling.onnx)
  set_tests_properties(Example.Gpu PROPERTIES
    ENVIRONMENT TIERCEL_CUDA_LIBRARY=$<TARGET_FILE:tiercel_cuda_mock>)
endif()
