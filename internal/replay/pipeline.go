package replay

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// pipeline takes batches through the workers and then the in-order callback.
// A fixed set of batches circulates, which bounds memory and slows the reader
// to the pace of the consumers.
type pipeline struct {
	work, ordered, free chan *Batch
	running             sync.WaitGroup
	failed              atomic.Bool
	// err and damage belong to the in-order goroutine until wait returns.
	err    error
	damage damage
}

func startPipeline(newWorker func() func(*Batch), inOrder func(*Batch) error) *pipeline {
	workers := runtime.GOMAXPROCS(0)
	batches := 4*workers + 8
	p := &pipeline{work: make(chan *Batch, batches), ordered: make(chan *Batch, batches), free: make(chan *Batch, batches)}
	for range batches {
		p.free <- &Batch{done: make(chan struct{}, 1)}
	}
	for range workers {
		work := newWorker()
		p.running.Go(func() {
			for batch := range p.work {
				work(batch)
				batch.done <- struct{}{}
			}
		})
	}
	p.running.Go(func() {
		for batch := range p.ordered {
			<-batch.done
			p.damage.add(batch.damage)
			if p.err == nil && inOrder != nil {
				p.err = inOrder(batch)
				p.failed.Store(p.err != nil)
			}
			p.free <- batch
		}
	})
	return p
}

func (p *pipeline) submit(batch *Batch) {
	p.ordered <- batch
	p.work <- batch
}

func (p *pipeline) wait() error {
	close(p.work)
	close(p.ordered)
	p.running.Wait()
	return p.err
}
