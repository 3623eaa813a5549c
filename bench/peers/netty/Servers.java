import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.DatagramPacket;
import io.netty.channel.socket.nio.NioDatagramChannel;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.ByteToMessageDecoder;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.codec.LengthFieldPrepender;
import io.netty.util.concurrent.EventExecutor;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** The workloads that have a client. The marker bytes are those of package wire. */
final class Servers {
  private static final byte END_OF_MESSAGE = (byte) 0x80;
  private static final byte JOIN_FIRST = (byte) 0x82;

  /** Writes each message back, and flushes once for each batch of reads. */
  @ChannelHandler.Sharable
  private static class Echo extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      if (message instanceof DatagramPacket packet) {
        message = new DatagramPacket(packet.content(), packet.sender());
      }
      ctx.write(message, ctx.voidPromise());
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) {
      ctx.flush();
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
      ctx.close();
    }
  }

  private static final class Sink extends Echo {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      var input = (ByteBuf) message;
      int last = input.writerIndex() - 1;
      if (input.getByte(last) == END_OF_MESSAGE) {
        super.channelRead(ctx, input.readerIndex(last));
      } else {
        input.release();
      }
    }
  }

  private static final class Broadcast extends ByteToMessageDecoder {
    private static final int SIZE = Main.setting("size");
    private static final Executor SENDER = Executors.newSingleThreadExecutor();
    private static final List<Channel> AUDIENCE = new ArrayList<>(); // owned by SENDER

    @Override
    protected void decode(ChannelHandlerContext ctx, ByteBuf input, List<Object> unused) {
      if (input.getByte(input.readerIndex()) < 0) {
        ByteBuf greeting = input.readBytes(1);
        SENDER.execute(() -> join(ctx.channel(), greeting));
      } else if (input.readableBytes() >= SIZE) {
        ByteBuf messages = input.readBytes(input.readableBytes() / SIZE * SIZE);
        SENDER.execute(() -> send(messages));
      }
    }

    private static void join(Channel channel, ByteBuf greeting) {
      if (greeting.getByte(0) == JOIN_FIRST) {
        AUDIENCE.clear();
      }
      AUDIENCE.add(channel);
      channel.writeAndFlush(greeting);
    }

    private static void send(ByteBuf messages) {
      while (messages.isReadable()) {
        ByteBuf message = messages.readSlice(SIZE);
        AUDIENCE.forEach(channel -> channel.write(message.retainedDuplicate(), channel.voidPromise()));
      }
      AUDIENCE.forEach(Channel::flush);
      messages.release();
    }
  }

  /** Starts the server, and returns its address. */
  static String listen(NioEventLoopGroup group) throws InterruptedException {
    var echo = new Echo();
    var any = new InetSocketAddress("127.0.0.1", 0);
    if (Main.KIND.equals("udp")) {
      return url("udp", new Bootstrap().group(group).channel(NioDatagramChannel.class).handler(echo).bind(any).sync().channel());
    }
    ChannelHandler initializer =
        new ChannelInitializer<Channel>() {
          @Override
          protected void initChannel(Channel channel) {
            switch (Main.KIND) {
              case "stream" -> channel.pipeline().addLast(new Sink());
              case "broadcast" -> channel.pipeline().addLast(new Broadcast(), echo);
              case "framed" -> channel.pipeline().addLast(
                  new LengthFieldBasedFrameDecoder(Integer.MAX_VALUE, 0, 4, 0, 4), new LengthFieldPrepender(4), echo);
              default -> channel.pipeline().addLast(echo);
            }
          }
        };
    // A read that fills its buffer is followed by another, so leave room to spare.
    int buffer = 2 * Main.setting("buffer");
    var server =
        new ServerBootstrap()
            .group(group)
            .channel(NioServerSocketChannel.class)
            .childOption(ChannelOption.TCP_NODELAY, true)
            .childOption(ChannelOption.RCVBUF_ALLOCATOR, new AdaptiveRecvByteBufAllocator(buffer, buffer, Math.max(buffer, 65536)))
            .childHandler(initializer);
    return url("tcp", server.bind(any).sync().channel());
  }

  private static String url(String network, Channel channel) {
    return network + "://127.0.0.1:" + ((InetSocketAddress) channel.localAddress()).getPort();
  }

  /** Keeps 1,024 tasks that submit themselves again on each loop. */
  static Main.Measure flood(NioEventLoopGroup group) {
    var tasks = new AtomicLong();
    for (EventExecutor loop : group) {
      var task =
          new Runnable() {
            @Override
            public void run() {
              Main.spin(Main.INTERVAL);
              tasks.incrementAndGet();
              loop.execute(this);
            }
          };
      for (int i = 0; i < 1024; i++) {
        loop.execute(task);
      }
    }
    return nanos -> {
      long start = cpuNanos(), before = tasks.get();
      TimeUnit.NANOSECONDS.sleep(nanos);
      double worked = (tasks.get() - before) * Main.INTERVAL;
      return Map.of("task_share_percent", 100 * worked / Math.max(cpuNanos() - start, 1));
    };
  }

  /** The CPU time of all Java threads. That of the process moves in steps of 10 ms. */
  private static long cpuNanos() {
    var threads = ManagementFactory.getThreadMXBean();
    return Arrays.stream(threads.getAllThreadIds()).map(id -> Math.max(threads.getThreadCpuTime(id), 0)).sum();
  }
}
