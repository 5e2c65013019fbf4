// A tool's executable. The tool itself is in libfrit.so, so that the compiler
// exists once on disk.

int FRIT_TOOL_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return FRIT_TOOL_MAIN(argc, argv); }
