// A CUDA program for the stand-in. It gets a context in the way that its first argument names, and prints
// the SMs of that context and the count that the device reports. Built with -DLINKED, it links to the driver.
// With a second argument, it first sleeps for that many ms, and then follows the line protocol.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int (*Function)();
static const char *way;

#ifdef LINKED
int cuInit(), cuDevicePrimaryCtxRetain(), cuCtxSetCurrent(), cuCtxPushCurrent_v2(), cuCtxCreate_v2(),
    cuCtxDestroy_v2(), cuCtxGetCurrent(), cuCtxGetDevResource(), cuDeviceGetAttribute();
#define DRIVER(name, version) name##version
#else
static Function find(const char *name, const char *symbol) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  Function found = NULL;
  if (getenv("BY_DLSYM")) return dlsym(driver, symbol);
  Function look_up = dlsym(driver, "cuGetProcAddress_v2");
  // As the CUDA runtime does, it looks up the function that looks up the rest.
  look_up("cuGetProcAddress", &look_up, 12000, 0L, NULL);
  look_up(name, &found, 11030, 0L, NULL);
  return found;
}
#define DRIVER(name, version) find(#name, #name #version)
#endif

static void *use_context(void *primary) {
  void *context = NULL;
  int resource[36], reported;
  if (!strcmp(way, "push")) DRIVER(cuCtxPushCurrent, _v2)(primary);
  else if (!strcmp(way, "create")) DRIVER(cuCtxCreate, _v2)(&context, 0, 0);
  else DRIVER(cuCtxSetCurrent, )(primary);
  DRIVER(cuCtxGetCurrent, )(&context);
  DRIVER(cuCtxGetDevResource, )(context, resource, 1);
  DRIVER(cuDeviceGetAttribute, )(&reported, 16, 0);
  printf("%d %d\n", resource[24], reported);
  if (!strcmp(way, "create")) {
    DRIVER(cuCtxDestroy, _v2)(context);
  }
  return NULL;
}

static void note(const char *variable, const char *format) {
  FILE *file = fopen(getenv(variable), "a");
  fprintf(file, format, getpid());
  fclose(file);
}

int main(int count, char **words) {
  void *primary;
  pthread_t thread;
  way = words[1];
  if (count > 2) {
    note("EVENTS", "start\n");
    usleep(1000 * atoi(words[2]));
  }
  DRIVER(cuInit, )(0);
  if (getenv("STANDIN_CLIENTS")) note("STANDIN_CLIENTS", "%d\n");
  DRIVER(cuDevicePrimaryCtxRetain, )(&primary, 0);
  if (strcmp(way, "thread")) use_context(primary);
  else pthread_create(&thread, NULL, use_context, primary), pthread_join(thread, NULL);
  if (count <= 2) return 0;

  note("EVENTS", "init\n");
  dprintf(3, "ready\n");
  for (char line[64]; fgets(line, sizeof line, stdin);) usleep(1000), dprintf(3, "done\n");
  note("EVENTS", "end\n");
}
