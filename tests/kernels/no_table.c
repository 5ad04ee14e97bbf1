/* A valid shared object that has no table of kernels, and so is not a module. */
const int not_a_module = 1;
