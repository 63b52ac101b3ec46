// Correct programs whose host works beside commands in flight. Each checks that it behaves as POSIX says.
#include <aio.h>
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cuda/atomic>
#include <future>
#include <thread>

#include "setting.cuh"

static long raw_read(long file, void *to, long size) {
#ifdef __x86_64__
  long result = SYS_read;
  asm volatile("syscall" : "+a"(result) : "D"(file), "S"(to), "d"(size) : "rcx", "r11", "memory");
  return result;
#else
  return syscall(SYS_read, file, to, size);
#endif
}

SCENARIO(system_calls) {
  char *free = (char *)(half_in_flight() + N);
  int ends[2];
  EXPECT(!socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  iovec part = {free, 6};
  msghdr message = {nullptr, 0, &part, 1};
  strcpy(free, "hello");
  EXPECT(write(ends[0], free, 6) == 6 && read(ends[1], free + 8, 6) == 6);
  EXPECT(send(ends[0], free + 8, 6, 0) == 6 && recv(ends[1], free + 16, 6, 0) == 6);
  EXPECT(writev(ends[0], &part, 1) == 6 && raw_read(ends[1], free + 24, 6) == 6);
  EXPECT(sendmsg(ends[0], &message, 0) == 6 && recvmsg(ends[1], &message, 0) == 6);
  EXPECT(!strcmp(free + 16, "hello") && !strcmp(free + 24, "hello"));
  EXPECT(!stat("/", (struct stat *)free) && S_ISDIR(((struct stat *)free)->st_mode));
  FILE *zeros = fopen("/dev/zero", "r");
  setvbuf(zeros, nullptr, _IONBF, 0);
  EXPECT(fread(free, 1, 3000, zeros) == 3000 && !free[0]);
  aiocb later = {};
  later.aio_fildes = fileno(zeros), later.aio_buf = free, later.aio_nbytes = 100;
  EXPECT(!aio_read(&later));
  while (aio_error(&later) == EINPROGRESS) usleep(100);
  EXPECT(aio_return(&later) == 100);
  EXPECT(syscall(SYS_readv, ends[1], 8, 1) == -1 && errno == EFAULT);
  OK(cudaDeviceSynchronize());
}

// The threads are already in their calls when the page comes to be guarded.
SCENARIO(earlier_threads) {
  int *both = pinned(1024), ends[2];
  EXPECT(!pipe(ends));
  std::atomic<int> started{0};
  std::thread reader([&] {
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, nullptr);
    started++;
    EXPECT(read(ends[0], both + N, 4) == 4 && both[N] == 7);
  });
  std::thread sleeper([&] {
    started++;
    EXPECT(poll(nullptr, 0, 200) == 0);
  });
  std::thread waiter([&] {
    epoll_event event;
    started++;
    EXPECT(epoll_wait(epoll_create1(0), &event, 1, 200) == 0);
  });
  while (started < 3) usleep(1000);
  usleep(20000);
  put<<<1, N>>>(both);
  int seven = 7;
  EXPECT(write(ends[1], &seven, 4) == 4);
  reader.join(), sleeper.join(), waiter.join();
  OK(cudaDeviceSynchronize());
}

SCENARIO(threads_share_a_page) {
  int *all = pinned(4 * N);
  std::vector<std::thread> threads;
  for (int *own = all; own < all + 4 * N; own += N)
    threads.emplace_back([=] {
      cudaStream_t stream = new_stream();
      for (int round = 0; round < 20; round++) {
        std::fill(own, own + N, 0);
        put<<<1, N, 0, stream>>>(own);
        std::thread([] {}).join();
        OK(cudaStreamSynchronize(stream));
        for (int i = 0; i < N; i++) EXPECT(own[i] == i + 1);
      }
    });
  for (auto &thread : threads) thread.join();
}

SCENARIO(cancelled_thread) {
  static bool has_unwound;
  half_in_flight();
  pthread_t thread;
  pthread_create(&thread, nullptr, [](void *) -> void * {
    struct Guard { ~Guard() { has_unwound = true; } } guard;
    for (;;) pause();
  }, nullptr);
  usleep(10000);
  EXPECT(!pthread_cancel(thread) && !pthread_join(thread, nullptr) && has_unwound);
}

static sigjmp_buf recovery;
static volatile int *beside, caught;

SCENARIO(own_handlers) {
  struct sigaction action = {}, old;
  action.sa_handler = [](int signal) { caught = *beside = signal, siglongjmp(recovery, 1); };
  sigfillset(&action.sa_mask);
  sigaction(SIGSEGV, &action, nullptr);
  beside = half_in_flight() + N;
  for (int signal : {SIGTRAP, SIGSYS, SIGUSR1}) EXPECT(!sigaction(signal, &action, &old) && old.sa_handler == SIG_DFL);
  EXPECT(!sigaction(SIGSEGV, nullptr, &old) && old.sa_handler == action.sa_handler);
  *beside = 1;
  EXPECT(!caught);
  volatile int *forbidden = (int *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!sigsetjmp(recovery, 1)) *forbidden = 1;
  EXPECT(caught == SIGSEGV);
  for (int signal : {SIGTRAP, SIGSYS, SIGUSR1}) {
    if (!sigsetjmp(recovery, 1)) raise(signal);
    EXPECT(caught == signal && *beside == signal);
  }
}

SCENARIO(blocked_signals) {
  sigset_t all, now;
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, nullptr);
  beside = half_in_flight() + N;
  *beside = 1;
  sigprocmask(SIG_BLOCK, nullptr, &now);
  EXPECT(sigismember(&now, SIGSEGV) && sigismember(&now, SIGSYS) && sigismember(&now, SIGALRM));
  signal(SIGALRM, [](int) { *beside = getpid(); });
  ualarm(1000, 0), sigdelset(&all, SIGALRM);
  EXPECT(sigsuspend(&all) == -1 && errno == EINTR && *beside == getpid());
}

SCENARIO(children) {
  std::vector<int> both(2 * N);
  OK(cudaHostRegister(both.data(), BYTES, 0));
  put<<<1, N>>>(both.data());
  int status = system("exit 5");
  EXPECT(WEXITSTATUS(status) == 5);
  if (!vfork()) _exit(execl("/bin/true", "true", nullptr));
  EXPECT(wait(&status) > 0 && status == 0);
  if (!fork()) _exit(both[N] = read(open("/dev/zero", O_RDONLY), &both[N], 4));
  EXPECT(wait(&status) > 0 && WEXITSTATUS(status) == 4 && both[N] == 0);
  OK(cudaDeviceSynchronize());
  EXPECT(both[N - 1] == N);
  OK(cudaHostUnregister(both.data()));
}

SCENARIO(strings) {
  char *text = pinned<char>(4096);
  put<<<1, N>>>((int *)(text + 8));
  strcpy(text, arguments[-1]);
  EXPECT(strlen(text) == 7 && !strchr(text, 'x') && !memcmp(text, "strings", strlen(arguments[-1])));
}

struct Pair { int x, y; };
__global__ void put_x(Pair *pairs) { pairs[blockIdx.x * blockDim.x + threadIdx.x].x = 1; }

SCENARIO(other_fields) {
  for (int count : {256, 1 << 16}) {
    Pair *pairs = managed<Pair>(count);
    put_x<<<count / 256, 256>>>(pairs);
    int sum = 0;
    for (int i = 0; i < count; i++) sum += pairs[i].y;
    for (int i = 0; i < count; i++) pairs[i].y = i;
    OK(cudaDeviceSynchronize());
    EXPECT(sum == 0 && pairs[99].x == 1 && pairs[99].y == 99);
  }
}

__global__ void serve(volatile int *flags, int *data) {
  for (int round = 1; round <= 3; round++) {
    while (flags[0] != round) {}
    __threadfence_system();
    *data *= 2;
    __threadfence_system();
    flags[1] = round;
  }
}

SCENARIO(persistent_kernel) {
  volatile int *flags = pinned();
  int *data = managed();
  serve<<<1, 1>>>(flags, data);
  for (int round = 1; round <= 3; round++) {
    *data = round;
    __sync_synchronize();
    flags[0] = round;
    while (flags[1] != round) {}
    __sync_synchronize();
    EXPECT(*data == 2 * round);
  }
  OK(cudaDeviceSynchronize());
}

__global__ void count(int *total) { atomicAdd_system(total, 1); }

SCENARIO(system_atomics) {
  int *total = managed(1);
  count<<<1, N>>>(total);
  __sync_fetch_and_add(total, 1);
  OK(cudaDeviceSynchronize());
  EXPECT(*total == N + 1);
}

__global__ void release(cuda::atomic<int> *flag) { flag->store(1, cuda::memory_order_release); }

SCENARIO(polled_flags) {
  int *data = pinned(), *one = on_device();
  auto *flag = managed<cuda::atomic<int>>(1);
  put<<<1, N>>>(data), release<<<1, 1>>>(flag);
  while (!flag->load(cuda::memory_order_acquire)) {}
  EXPECT(data[1] == 2);

  volatile int *copied = pinned();
  put<<<1, N>>>(data), put<<<1, 1>>>(one);
  OK(cudaMemcpyAsync((int *)copied, one, sizeof(int), cudaMemcpyDeviceToHost));
  while (*copied != 1) usleep(10);
  EXPECT(data[2] == 3);
}

// The read of a flag can't be seen in these.
SCENARIO(flags_read_unseen) {
  int *data = pinned();
  auto *flags = pinned<cuda::atomic<int>>(1024);
  put<<<1, N>>>(data), release<<<1, 1>>>(flags);
  for (int i = 0; i < 5000; i++) flags[1 + i % N] = 0;
  while (!flags[0]) {}
  EXPECT(data[1] == 2);

  std::thread poller([=] {
    while (!flags[1]) {}
    usleep(20000);
    EXPECT(data[2] == 3);
  });
  put<<<1, N>>>(data), release<<<1, 1>>>(flags + 1);
  poller.join();
}

SCENARIO(neighbouring_flags) {
  int *first = pinned(), *second = pinned();
  auto *flags = pinned<cuda::atomic<int>>(2);
  cudaStream_t a = new_stream(), b = new_stream();
  put<<<1, N, 0, a>>>(first), release<<<1, 1, 0, a>>>(flags);
  put<<<1, N, 0, b>>>(second), release<<<1, 1, 0, b>>>(flags + 1);
  while (!flags[0] || !flags[1]) {}
  EXPECT(first[1] + second[2] == 5);
}

// Stored bytes may equal the poison's, which are a7 fd f5 7f.
__global__ void count_odd(int *total, const unsigned char *bytes) { if (bytes[threadIdx.x] & 1) atomicAdd(total, 1); }
SCENARIO(bytes_like_poison) {
  for (std::string text : {"abcd\xa7", "a\xfd", "ab\xf5", "abc\x7f", "\xff\xff\xff\x7f"}) {
    unsigned char *bytes;
    OK(cudaMallocManaged(&bytes, N));
    text.copy((char *)bytes, N);
    count_odd<<<1, text.size()>>>(on_device(), bytes);
  }
}

SCENARIO(host_functions) {
  static int *data = managed(), *out = managed();
  static std::promise<void> filled;
  cudaStream_t stream = new_stream();
  put<<<1, N, 0, stream>>>(data);
  OK(cudaLaunchHostFunc(stream, [](void *) { data[0] += 10; }, nullptr));
  get<<<1, N, 0, stream>>>(out, data);
  // It holds the next kernel up until the main thread has given that its input.
  OK(cudaLaunchHostFunc(stream, [](void *) { EXPECT(out[0] == 11); filled.get_future().wait(); }, nullptr));
  int *late = managed();
  get<<<1, N, 0, stream>>>(out, late);
  late[0] = 5, filled.set_value();
  while (cudaStreamQuery(stream) == cudaErrorNotReady) {}
  EXPECT(out[0] == 5);
}

__global__ void add_bytes(int *total, const unsigned char *bytes) { atomicAdd(total, bytes[threadIdx.x]); }

SCENARIO(every_byte_value_is_set) {
  int *total = managed(1), ends[2];
  EXPECT(!pipe(ends));
  for (int value = 0; value < 256; value++) {
    unsigned char *bytes, given[5];
    OK(cudaMallocManaged(&bytes, 64));
    EXPECT(write(ends[1], memset(given, value, 5), 5) == 5 && read(ends[0], bytes, 5) == 5);
    add_bytes<<<1, 5>>>(total, bytes);
    OK(cudaFree(bytes));
  }
  EXPECT(*total == 5 * 255 * 128);
}

// It ends by the signal, as it would with no handler of warpstep's.
SCENARIO(crash) {
  half_in_flight();
  *(volatile int *)8 = 0;
}
