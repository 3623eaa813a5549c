//go:build linux

package loop_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/fairloop/fairloop/loop"
)

func Example() {
	l, err := loop.New(loop.Config{IORatio: 70})
	if err != nil {
		log.Fatal(err)
	}
	fired := make(chan struct{})
	_ = l.Execute(func() { fmt.Println("a task, on the loop:", l.InLoop()) })
	_, _ = l.Schedule(time.Millisecond, func() {
		fmt.Println("a timer")
		close(fired)
	})
	<-fired
	fmt.Println(l.Shutdown(context.Background()))
	// Output:
	// a task, on the loop: true
	// a timer
	// <nil>
}

func ExampleCall() {
	ctx := context.Background()
	l, err := loop.New(loop.Config{})
	if err != nil {
		log.Fatal(err)
	}
	scores := map[string]int{} // only the loop touches it, so it needs no lock
	_ = l.Execute(func() { scores["ada"] += 3 })
	fmt.Println(loop.Call(ctx, l, func() (int, error) { return scores["ada"], nil }))
	_ = l.Shutdown(ctx)
	// Output: 3 <nil>
}

func ExampleSubmit() {
	ctx := context.Background()
	l, err := loop.New(loop.Config{})
	if err != nil {
		log.Fatal(err)
	}
	pool, err := loop.NewPool(loop.PoolConfig{})
	if err != nil {
		log.Fatal(err)
	}
	ordered := loop.InOrder(l)
	for n := range 3 {
		_ = loop.Submit(pool, ordered,
			func() (int, error) { return n * n, nil },
			func(square int, _ error) { fmt.Println(square) })
	}
	_ = l.Shutdown(ctx) // waits for the results
	_ = pool.Shutdown(ctx)
	// Output:
	// 0
	// 1
	// 4
}
