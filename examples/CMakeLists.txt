foreach(name classify generate)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE plait_shared)
endforeach()

# What PyTorch gives for the same images.
set(expected "0: class 9, logit 0.53.*1: class 9, logit 0.70.*2: class 9, logit 1.12.*3: class 8, logit 0.59")
foreach(ranks 1 2)
  plait_add_test(examples_classify_n${ranks} classify ${CMAKE_CURRENT_SOURCE_DIR}/classifier.plait
                 ${ranks})
  set_tests_properties(examples_classify_n${ranks} PROPERTIES
                       PASS_REGULAR_EXPRESSION ${expected}
                       FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
endforeach()

plait_add_mpi_test(examples_demo plait 1 2 3 4
                   ARGUMENTS run ${CMAKE_CURRENT_SOURCE_DIR}/classifier.plait
                   ${CMAKE_CURRENT_SOURCE_DIR}/images.npy --strategy data
                   --expect ${CMAKE_CURRENT_SOURCE_DIR}/logits.npy)
