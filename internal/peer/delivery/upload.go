package delivery

import (
	"io"

	"forage/internal/client/remote"
	"forage/internal/client/userfiles"
	"forage/job"
	"forage/scheduling"
)

// upload writes a task's outputs to its job's destinations. It uses only the credentials that were sealed with the job.
func (q *Queues) upload(writer *ownersProcess, delivery scheduling.Delivery) userfiles.Receipt {
	j := delivery.Job
	targets, err := q.targetsOf(&j.Spec)
	if err != nil {
		return userfiles.Receipt{Error: err.Error()}
	}
	parcel := userfiles.NewUpload(&j.Spec, delivery.Attempt.Task, delivery.Outputs, targets)
	receipt := parcel.Persist(q.ctx, func() userfiles.Receipt {
		receipt, err := q.tryUpload(writer, parcel)
		if err != nil {
			return userfiles.Receipt{Error: err.Error()}
		}
		// While a server is down, the rest of a long array gets one try for each task.
		receipt.Passing = receipt.Passing && writer.lastFailed != j.ID
		return receipt
	})
	if receipt.Error != "" {
		writer.lastFailed = j.ID
	} else if writer.lastFailed == j.ID {
		writer.lastFailed = ""
	}
	return receipt
}

func (q *Queues) targetsOf(spec *job.Spec) ([]remote.Target, error) {
	values, err := q.Vault.Unseal(spec.Sealed)
	targets := make([]remote.Target, len(spec.Destinations))
	for i := 0; i < len(targets) && err == nil; i++ {
		targets[i], err = remote.JoinTarget(spec.Destinations[i], values[spec.Destinations[i].Access])
	}
	return targets, err
}

func (q *Queues) tryUpload(writer *ownersProcess, parcel *userfiles.Upload) (userfiles.Receipt, error) {
	stream, err := q.Cache.Open(parcel.Outputs)
	if err != nil {
		return userfiles.Receipt{}, err
	}
	defer stream.Close()
	if writer.owner == q.Accounts.Peer {
		return parcel.Write(q.ctx, &writer.servers, stream), nil
	}
	return writer.write(func(to io.Writer) error { return parcel.Send(to, stream) })
}
