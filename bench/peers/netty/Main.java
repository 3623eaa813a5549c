import io.netty.channel.nio.NioEventLoopGroup;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.stream.Collectors;

/** Netty as a contestant. It speaks the protocol of contestant.Contestant.Command. */
final class Main {
  static final String KIND = System.getProperty("bench.kind");
  static final long INTERVAL = Long.getLong("bench.interval");

  /** Takes the figures of one turn. */
  interface Measure {
    Map<String, Double> take(long nanos) throws Exception;
  }

  static int setting(String name) {
    return Integer.getInteger("bench." + name);
  }

  static void spin(long nanos) {
    for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {}
  }

  public static void main(String[] args) {
    try {
      run();
    } catch (Exception e) {
      e.printStackTrace();
      System.exit(1);
    }
    System.exit(0); // the loops' threads would keep the process alive
  }

  private static void run() throws Exception {
    var group = new NioEventLoopGroup(setting("loops"));
    if (setting("ratio") > 0) {
      group.setIoRatio(setting("ratio"));
    }
    Measure measure = Probes.forKind(group.next());
    String address = measure == null ? Servers.listen(group) : "";
    if (KIND.equals("flood")) {
      measure = Servers.flood(group);
    }
    System.out.printf(
        "{\"Addr\":\"%s\",\"PID\":%s,\"Measures\":%s}%n",
        address, ProcessHandle.current().pid(), measure != null);
    var requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      System.out.println(
          measure.take(Long.parseLong(line)).entrySet().stream()
              .map(figure -> "\"" + figure.getKey() + "\":" + figure.getValue())
              .collect(Collectors.joining(",", "{", "}")));
    }
  }
}
