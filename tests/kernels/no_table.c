/* A sound shared object that is no module. */
const int not_a_module = 1;
