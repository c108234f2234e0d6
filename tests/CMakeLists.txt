find_package(GTest REQUIRED)

# Tests spend their time in the library, so they are built for a quick compile.
add_compile_options(-O0)

file(GLOB engine_tests CONFIGURE_DEPENDS engine/*.cc support/*.cc)
add_executable(engine_tests ${engine_tests})
target_include_directories(engine_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(engine_tests PRIVATE tiercel_engine GTest::gmock_main)
target_precompile_headers(engine_tests PRIVATE <gmock/gmock.h> support/tensors.h)

file(GLOB picture_tests CONFIGURE_DEPENDS image/*.cc)
add_executable(picture_tests ${picture_tests} support/allocation_count.cc)
target_include_directories(picture_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(picture_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(picture_tests
  PRIVATE TIERCEL_SHARED_FOLDER="${PROJECT_SOURCE_DIR}/../shared")
target_link_libraries(picture_tests
  PRIVATE tiercel::picture GTest::gmock_main hwy::hwy JPEG::JPEG PNG::PNG)

include(GoogleTest)
gtest_discover_tests(engine_tests DISCOVERY_TIMEOUT 60)
gtest_discover_tests(picture_tests DISCOVERY_TIMEOUT 60)

add_executable(example_classify ${PROJECT_SOURCE_DIR}/examples/classify.cc)
target_link_libraries(example_classify PRIVATE tiercel::picture)
add_test(NAME Example.Classify COMMAND example_classify model.onnx sample.png
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples/demo)
set_tests_properties(Example.Classify PROPERTIES PASS_REGULAR_EXPRESSION "^class 9,")

add_executable(example_frames ${PROJECT_SOURCE_DIR}/examples/frames.cc)
target_link_libraries(example_frames PRIVATE tiercel::picture)
add_test(NAME Example.Frames COMMAND example_frames model.onnx sample.png
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples/demo)
set_tests_properties(Example.Frames PROPERTIES
  PASS_REGULAR_EXPRESSION "^class 9\nclass 9\n.* is .150, 75. in")

add_executable(example_custom_operator ${PROJECT_SOURCE_DIR}/examples/custom_operator.cc)
target_link_libraries(example_custom_operator PRIVATE tiercel::tiercel)
add_test(NAME Example.CustomOperator COMMAND example_custom_operator custom_operator.onnx
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples)
set_tests_properties(Example.CustomOperator PROPERTIES PASS_REGULAR_EXPRESSION "^14\n77\n")

add_executable(example_diff ${PROJECT_SOURCE_DIR}/examples/diff.cc)
target_link_libraries(example_diff PRIVATE tiercel::tiercel)
add_test(NAME Example.Diff COMMAND example_diff doubling.onnx
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples)
set_tests_properties(Example.Diff PROPERTIES
  PASS_REGULAR_EXPRESSION "^agree\nfirst infinity: Add, at .2, 1.\n")

add_executable(example_binding ${PROJECT_SOURCE_DIR}/examples/binding.cc)
target_link_libraries(example_binding PRIVATE tiercel::tiercel)
add_test(NAME Example.Binding COMMAND example_binding doubling.onnx
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples)
set_tests_properties(Example.Binding PROPERTIES
  PASS_REGULAR_EXPRESSION "^bound: 48\nempty: .3, 2.\nunbound: 96\n")

add_executable(example_profile ${PROJECT_SOURCE_DIR}/examples/profile.cc)
target_link_libraries(example_profile PRIVATE tiercel::tiercel)
add_test(NAME Example.Profile COMMAND example_profile doubling.onnx
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples)
set_tests_properties(Example.Profile PROPERTIES
  PASS_REGULAR_EXPRESSION "\nAdd .*\nlater runs +9 .*\nprepare +10 ")
