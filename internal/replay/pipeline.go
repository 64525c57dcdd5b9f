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
	idleLock            sync.Mutex
	idle                []func(*Batch)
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
		p.idle = append(p.idle, newWorker())
	}
	for range workers {
		p.running.Go(func() {
			for batch := range p.work {
				p.process(batch)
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

// process gives a batch to the worker that finished last. Under a light load
// that is always the same one, so only its caches have to be filled.
func (p *pipeline) process(batch *Batch) {
	p.idleLock.Lock()
	work := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	p.idleLock.Unlock()

	work(batch)

	p.idleLock.Lock()
	p.idle = append(p.idle, work)
	p.idleLock.Unlock()
	batch.done <- struct{}{}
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
